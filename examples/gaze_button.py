"""Two buttons that are pressed by looking at them. Escape ends it.

gazeflow predict webcam camera:0 --profile me.json --smooth --out - | python examples/gaze_button.py
"""

import json
import math
import sys
import tkinter

DWELL_S = 0.8

root = tkinter.Tk()
width, height = root.winfo_screenwidth(), root.winfo_screenheight()
root.geometry(f"{width}x{height}+0+0")
root.attributes("-fullscreen", True)
root.bind("<Escape>", lambda event: sys.exit())
buttons = {}
for name, share in (("Yes", 0.15), ("No", 0.85)):
    button = tkinter.Button(root, text=name, font=("Helvetica", 40), command=lambda name=name: print(name, flush=True))
    button.place(relx=share, rely=0.5, relwidth=0.2, relheight=0.25, anchor="center")
    buttons[button] = share * width, 0.5 * height

watched, since = None, 0.0
for line in sys.stdin:
    row = json.loads(line)
    root.update()
    # A blink, or anyone else's face, neither presses a button nor lets go of it.
    if row["on_screen"] is None:
        continue
    # A button's hit box grows by the radius. If that leaves two in reach, neither is meant.
    point, reach = (row["screen_x"], row["screen_y"]), 0.1 * width + row["screen_radius"]
    near = [button for button, centre in buttons.items() if math.dist(point, centre) < reach]
    meant = near[0] if len(near) == 1 else None
    if meant is not watched:
        watched, since = meant, row["time"]
        for button in buttons:
            button.configure(state="active" if button is meant else "normal")
    elif watched and row["time"] - since >= DWELL_S:
        watched.invoke()
        since = math.inf
