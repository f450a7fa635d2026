"""Serves a front end: it owns the open session, and answers the requests of the protocol."""
