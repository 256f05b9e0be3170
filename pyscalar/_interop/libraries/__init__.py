"""One file for each library, named as the library is imported. Each defines LIBRARY."""
