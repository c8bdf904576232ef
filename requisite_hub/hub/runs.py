"""Recorded and durable runs."""

from requisite_hub.hub.part import Part


class Runs(Part):
    pass
