"""Figures, summary tables and HTML reports. No other package imports matplotlib.

A *view* is a function from a *subject*, such as the results of an experiment, to a `Section` of a report. `registry`
lists the views, `views` implements them, `subjects` defines their inputs, and `figures` has the plotting helpers.
"""
