"""Fit boxes to objects, for features in which one cell tells what it is a part of.

Two boxes are found from each window. One has the layout most like the query's, so it holds one
object and not a crowd. The other best covers the cells near it that resemble the query, so it is
tight. A small network corrects the box midway between them, and says how far to trust it.

A small copy defeats both, since its few cells take on much of the picture round them. That shifts
them all alike, so it is judged by their arrangement alone.
"""
