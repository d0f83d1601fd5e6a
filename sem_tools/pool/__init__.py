"""The pool of all features that a study's authors have offered, and its best subset."""
