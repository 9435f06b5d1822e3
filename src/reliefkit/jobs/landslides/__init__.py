"""Landslides from Sentinel-2 and a DEM."""
