"""Seeded landing zones."""
