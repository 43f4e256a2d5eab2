"""The test runner. It needs only Python's standard library, and runs from a folder of binaries without make."""
