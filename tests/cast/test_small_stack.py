"""The deepest paths of a conversion, on the smallest stack that Python allows a thread."""

from support import plain_build, run_python


@plain_build
def test_conversions_fit_a_stack_of_32_kib():
    code = """
        import threading, numpy as np, pyscalar as ps
        from support.process import use_the_smallest_stack
        noisy = {"rounding": "stochastic", "seed": 1}
        halves, whole = np.full((90, 90), np.inf, ">f2"), np.arange(8100).reshape(90, 90)
        sparse = ps.sparse_coo_tensor(whole.reshape(2, -1) % 9, np.ones(4050), (9, 9))
        rows = ps.sparse_coo_tensor([[0, 0]], whole[:2], (3, 90))
        deep = whole.T
        for _ in range(60):
            deep = [deep]
        fours, large = np.ones((4,) * 6, "f4"), np.ones((2048, 2048), "i4")
        out = np.ones(large.shape, "f2")
        def convert():
            return [
                ps.from_literal(halves.T, "float8_e5m2", overflow="raise").tobytes(),
                ps.from_literal(whole.T, "float16", overflow="raise", **noisy).tobytes(),
                ps.from_literal(deep, "float16", **noisy).tobytes(),
                ps.from_literal(fours.T, "float8_e5m2", overflow="raise").tobytes(),
                ps.from_literal(large.T, out=out, **noisy).tobytes(),
                ps.from_literal(sparse).tobytes(),
                ps.from_literal(rows, "float16", overflow="raise", **noisy).tobytes(),
            ]
        expected = convert()
        use_the_smallest_stack()
        threading.Thread(target=lambda: print(convert() == expected)).start()
    """
    assert run_python(code).stdout == "True\n"
