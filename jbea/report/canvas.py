"""A user's axes, which a view draws into as it would into a figure of its own."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from jbea.results import InputError, PyTree


class Canvas:
    """Has the members of a figure that views use. Panels past the user's axes are thrown away.

    Args:
        skipped: The panels to throw away before the first of the user's axes is used.
    """

    def __init__(self, ax: object, skipped: int) -> None:
        self.axes: list[Axes] = list(np.ravel(np.array(ax, object)))
        if not self.axes or not all(isinstance(each, Axes) for each in self.axes):
            raise InputError("ax must be matplotlib's axes, or a list of them")
        self._spare, self.used = Figure(), list[Axes]()
        self._skipped = skipped if len(self.axes) == 1 else 0

    def add_subplot(self, *place: int) -> Axes:
        self._skipped -= 1
        if self._skipped >= 0 or len(self.used) == len(self.axes):
            return self._spare.add_subplot()
        self.used.append(self.axes[len(self.used)])
        return self.used[-1]

    def subplots(self, rows: int = 1, columns: int = 1, **layout: PyTree) -> PyTree:
        panels = [self.add_subplot() for _ in range(rows * columns)]
        return panels if len(panels) > 1 else panels[0]

    def subfigures(self, rows: int, columns: int, *args: PyTree, **layout: PyTree) -> PyTree:
        return [self] * (rows * columns)

    def set_size_inches(self, *size: float) -> None:
        """The size of the figure is the user's to choose."""

    def colorbar(self, mesh: PyTree, **options: PyTree) -> None:
        mesh.axes.figure.colorbar(mesh, ax=mesh.axes, **options)

    def legend(self, **place: PyTree) -> None:
        self.used[-1].legend(fontsize="small")
