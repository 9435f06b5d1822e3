"""Height above ground and land cover from one image."""
