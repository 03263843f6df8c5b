"""Clients of the HTTP services that describe machines."""
