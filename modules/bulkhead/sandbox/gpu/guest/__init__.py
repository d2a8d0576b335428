"""The programs that run inside a sandbox host.

This folder is copied there as the package `sandbox_gpu`, so it uses only relative imports and the standard library.
The stand-in packages on existing hosts call its programs by module and function name, so those names must stay.
"""
