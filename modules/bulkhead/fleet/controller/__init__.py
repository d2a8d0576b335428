# SPDX-License-Identifier: GPL-3.0-or-later
"""The code that runs inside Ansible's own process, where the inventory's secrets stay.

It does two things. It runs tasks without a worker process or a login for each (`executor`, `connection`, `sessions`).
And it records a check that found no change, so that the next can ask the host the same questions without running the
roles (`observer`, `inputs`, `transcripts`, `replaying`). Only the plugins in ansible/rollout import it.
"""
