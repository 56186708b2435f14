"""A window on the desktop, through Tk. Escape or `q` closes it."""

import time
from typing import Any

import numpy as np
from PIL import Image

from gazeflow.errors import InputError
from gazeflow.media.draw import fit_within


class Window:
    def __init__(self, title: str, full_screen: bool = False) -> None:
        try:
            import tkinter
        except ImportError:
            raise InputError("A window needs Python's tkinter. On Debian and Ubuntu, install python3-tk.") from None
        try:
            self.root = tkinter.Tk()
        except tkinter.TclError as error:
            raise InputError(f"Cannot open a window: {error}") from None
        self.closed = False
        self.screen = self.root.winfo_screenwidth(), self.root.winfo_screenheight()
        self.canvas = tkinter.Canvas(self.root, background="#606060", highlightthickness=0)
        self.canvas.pack(fill="both", expand=True)
        self.root.title(title)
        self.root.protocol("WM_DELETE_WINDOW", self._ask_to_close)
        for key in ("<Escape>", "q"):
            self.root.bind(key, self._ask_to_close)
        if full_screen:
            self.root.geometry("{}x{}+0+0".format(*self.screen))
            self.root.attributes("-fullscreen", True)
            self.canvas.configure(cursor="none")
        self._photo: Any = None
        self.root.update()
        self.root.focus_force()

    def _ask_to_close(self, event: Any = None) -> None:
        self.closed = True

    def show(self, pixels: np.ndarray) -> None:
        """An RGB image, shrunk if the screen is too small for it."""
        from PIL.ImageTk import PhotoImage

        scale = min(0.9 * self.screen[0] / pixels.shape[1], 0.9 * self.screen[1] / pixels.shape[0])
        image = Image.fromarray(fit_within(pixels, round(scale * max(pixels.shape[:2]))) if scale < 1 else pixels)
        if self._photo and (self._photo.width(), self._photo.height()) == image.size:
            self._photo.paste(image)
        else:
            self._photo = PhotoImage(image, master=self.root)
            self.canvas.configure(width=image.width, height=image.height)
            self.canvas.delete("all")
            self.canvas.create_image(0, 0, image=self._photo, anchor="nw")
        self.root.update()

    def wait(self) -> None:
        """Until the user closes it."""
        while not self.closed:
            time.sleep(0.03)
            self.root.update()

    def close(self) -> None:
        self._photo = None
        self.root.destroy()
