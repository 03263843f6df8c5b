"""Kubernetes objects, as JSON, to slim records. Every source decodes here."""
