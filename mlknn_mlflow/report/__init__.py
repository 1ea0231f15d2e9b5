"""The report on a search or an evaluation: one self-contained page with plots and tables.

Plots are written as SVG. That takes milliseconds, and the reader's fonts can show a label's name in
any script.
"""
