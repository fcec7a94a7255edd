from math import floor


def short(case, run):
    return floor(len(run.output)) < 80
