"""From local descriptors to one vector for a picture or a box."""
