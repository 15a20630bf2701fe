"""Plotting helpers that the views share: styles, panel layout, axis scales, curves and heat maps."""
