"""Refining stereo DSMs by flow matching (Lorentz et al. 2026), in one step or several."""
