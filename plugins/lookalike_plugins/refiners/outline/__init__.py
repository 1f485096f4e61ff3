"""Fit boxes to objects, for features in which one cell tells what it is a part of.

Two boxes are found in each picture. One is the rectangle that best covers the cells which
resemble the query. The other is the box whose layout is most like the query's, so it holds one
object and not a crowd. The hit's box lies between them, and they must agree for a high score.

A small copy defeats both, since its few cells take on much of the picture round them. That shifts
them all alike, so it is judged by their arrangement alone, near where the scan found it.
"""
