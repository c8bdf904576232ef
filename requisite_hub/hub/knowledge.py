"""Knowledge bases, published as capabilities."""

from requisite_hub.hub.part import Part


class Knowledge(Part):
    pass
