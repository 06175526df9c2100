"""Holds every rule of the mesh, in a folder for each subject. Consumers, views, the admin and commands call them.

A function that writes is marked `@atomic`, which also takes the ledger's one write lock, so there are no row locks
and no lock order. It calls `wakeups.announce` to wake whoever must look once it has committed.
"""
