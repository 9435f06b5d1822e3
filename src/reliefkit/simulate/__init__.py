"""Generated, synthetic scenes with exact heights and classes."""
