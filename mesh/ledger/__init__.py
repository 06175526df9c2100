"""Every rule of the mesh, a file per subject. Consumers, views, the admin and commands parse, call one, and answer.

A function that writes is marked `@atomic`, which also takes the ledger's one write lock, so there are no row locks
and no lock order. It calls `changes.announce` to wake whoever must look once it has committed.
"""
