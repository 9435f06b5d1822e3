"""Measurements on surfaces and class maps."""
