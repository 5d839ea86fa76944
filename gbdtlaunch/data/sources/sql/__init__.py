"""Databases: PostgreSQL and SQLite by URL, and any other through its cursor.

A result is saved to a temporary file as it arrives. So a query runs once however many passes read
its rows, its connection is not held meanwhile, and no password goes to a worker.
"""
