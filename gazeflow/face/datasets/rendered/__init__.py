"""Heads from ICT-FaceKit, rendered with exact gaze labels.

Lengths are in millimetres, and colours are linear RGB. The head's frame is the kit's: x to the person's left, y up and
z forward. The camera's frame is OpenCV's. Whatever there are two of comes as the person's left, then their right.
"""
