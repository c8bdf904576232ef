"""Tool search in place of the list."""

from requisite_hub.hub.part import Part


class Searching(Part):
    pass
