"""One self-contained page, with its plots and per-label table, for a search or an evaluation.

Plots are written as SVG: that takes milliseconds, and the reader's fonts show any label's name.
"""
