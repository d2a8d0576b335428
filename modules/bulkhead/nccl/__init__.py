"""Finding out from the logs of its ranks why a distributed job failed.

`sources` reads the files, and `sieve` keeps the few lines that may matter. `messages` says who wrote each line and
when, and `signs` says what it means. `evidence` and `roster` collect that in bounded memory, and `triage` weighs it.
"""
