"""The scorers, which give labels a score.

`base` defines their interface, and `registry` lists them.
"""
