"""Live verification: real packets, DNS lookups and AWS calls, each compared with what the checker computes for it."""
