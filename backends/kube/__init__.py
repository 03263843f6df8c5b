"""The Kubernetes API: credentials, transport, list and watch."""
