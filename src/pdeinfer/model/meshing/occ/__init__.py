"""Exact shapes by OpenCascade and their first mesh by Netgen, which both run in a child process."""
