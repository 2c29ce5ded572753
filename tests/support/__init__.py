"""Inputs that the tests build for themselves."""
