"""The models of spans, boxes, text, masks, and any answer that has a distance."""
