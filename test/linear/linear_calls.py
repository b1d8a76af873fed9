"""Calling the solver on a problem held as a dict."""

from lqbr_control.linear import lqbr


def solve(problem, **options):
    options = problem | options
    return lqbr(options.pop("A"), options.pop("B"), **options)
