"""A package, so that its conftest.py does not hide that of tests/e2e."""
