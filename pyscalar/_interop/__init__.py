"""Objects of other libraries, on the way in and on the way out."""
