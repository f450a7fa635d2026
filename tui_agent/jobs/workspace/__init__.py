"""A job's copy of the project: snapshot it, check it out, collect its changes and merge them back.

The job's folder holds `store`, a private git repository that reads the user's objects and writes none there,
and `copy`, a work tree with its own refs, index and stash.
"""
