import os

from hypothesis import HealthCheck, settings

# JAX reads this when it starts, which is later than now.
os.environ["XLA_FLAGS"] = "--xla_force_host_platform_device_count=2"

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=200,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")
