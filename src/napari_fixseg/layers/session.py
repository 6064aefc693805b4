"""What belongs to a viewer: its documents, the one that is being worked on, and the model in use.

None of it is in a widget, because napari can open a widget twice and closes it without notice.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary, ref

from napari.components import ViewerModel
from napari.layers import Image, Labels, Layer
from napari.utils.events import EventEmitter

from ..document.editing import Click
from ..document.layout import Index
from ..document.state import Document
from ..document.storage import find_image
from . import unpromised
from .axes import layout_of
from .calibration import restore
from .images import image_layer
from .navigation import fit_view, go_to
from .overlays import CONTOUR
from .view import View

if TYPE_CHECKING:
    from ..nets.model import Model

_SESSIONS = WeakKeyDictionary[ViewerModel, "Session"]()


def session_of(viewer: Any) -> Session:
    viewer = unpromised.unwrapped(viewer)
    if viewer not in _SESSIONS:
        _SESSIONS[viewer] = Session(viewer)
    return _SESSIONS[viewer]


def view_of(image: Any) -> View:
    """Of an Image layer in a viewer, with the Labels layers that lie on it."""
    layout_of(image := unpromised.unwrapped(image))  # refuses what is no image
    return session_of(unpromised.viewer_of(image)).view_of(image)


class Session:
    """`changed` says that the choice of image, or something in its document, is no longer as it was."""

    def __init__(self, viewer: ViewerModel) -> None:
        self._viewer = ref(viewer)
        self.views: list[View] = []
        self.current: View | None = None
        self.model: Model | None = None  # which a new document starts with
        self.kind, self.live, self.ids_shown, self.in_colour = Click.NEW, True, False, False
        self.lost: tuple[Index, int] | None = None  # an object that was pointed out as lost on a plane
        self.clicker: Any = None  # the widget that takes the clicks, if one is open
        self.window: Any = None  # what the widgets share
        self.changed = EventEmitter(None, "changed")
        self._earlier: dict[Model | None, Model | None] = {}
        self._removing = False
        viewer.layers.events.removed.connect(self._on_removed)
        viewer.dims.events.current_step.connect(self._on_step)
        viewer.dims.events.ndisplay.connect(self._on_3d, position="first")

    @property
    def viewer(self) -> Any:
        return self._viewer()

    @property
    def is_live(self) -> bool:
        return self.live and self.clicker is not None

    def is_extra(self, layer: Layer) -> bool:
        return any(layer in view.extras.values() for view in self.views)

    @property
    def pictures(self) -> list[Image]:
        """The topmost first."""
        return [one for one in reversed(self.viewer.layers) if isinstance(one, Image) and not self.is_extra(one)]

    @property
    def unsaved(self) -> list[View]:
        return [view for view in self.views if view.document.unsaved]

    def owner(self, layer: Layer) -> View | None:
        return next((view for view in self.views if view.owns(layer)), None)

    def view_of(self, image: Image) -> View:
        if (view := next((one for one in self.views if one.image is image), None)) is None:
            self.views.append(view := View(self, image))
            view.document.model = self.model
        if not view.active:
            view.show()
        view.adopt()
        return view

    def open(self, document: Document, image: Image | None = None) -> View:
        """Show a document that came from a file."""
        return self.take(View(self, image or image_layer(document), document))

    def take(self, view: View) -> View:
        """A project brings its model, and an image gets the one in use."""
        view.session, document = self, view.document
        self.views.append(view)
        if document.has_work:
            self.model = document.model
        document.model = self.model
        view.show()
        self.settle(view)
        return view

    def settle(self, view: View) -> None:
        """Go to where the work stopped, or to the middle of the first frame."""
        picture = view.document.layout.picture
        if view.document.has_work:
            view.points_layer()
        if view.image in self.viewer.layers:
            sides = zip(picture.axes.removesuffix("S"), picture.data.shape, strict=False)
            middle = [n // 2 if letter in "ZYX" else 0 for letter, n in sides]
            go_to(self.viewer, view.image, view.document.view.get("shown", middle))
        fit_view(self.viewer, view.image)

    def work_on(self, document: Document, image: Image | None = None) -> View:
        """Open a document in place of the last one."""
        self.select(None, replace=True)
        self.current = view = self.open(document, image)
        self.changed()
        return view

    def select(self, image: Image | None, *, replace: bool = False) -> None:
        """Work on an image. The last one is put away if it has work, or if this one is to `replace` its file."""
        last = self.current
        if last and image is last.image:
            return
        if last:
            self.put_away(last, with_image=last.document.has_work or (replace and last.document.link is not None))
        if image is not None:
            returning = image not in self.viewer.layers
            if not returning:
                restore(image)
            self.current = view = self.view_of(image)
            self.model = view.document.model
            if returning:
                self.settle(view)
            elif last:
                fit_view(self.viewer, image)
        self.changed()

    def find_image(self, view: View, path: Any) -> None:
        """Put a project's missing image under its layers."""
        find_image(view.document, path)
        self.put_away(view)
        view.watch(image_layer(view.document))
        self.select(view.image)

    def new_labels(self) -> bool:
        """Add empty labels on the image, if one of its layers is selected. Says whether it was."""
        view, active = self.current, self.viewer.layers.selection.active
        if view is None or active is None or not (active is view.image or view.owns(active)):
            return False
        self.viewer.layers.selection.active = view.layer_of(view.document.new_labels(f"{view.image.name} - Labels"))
        return True

    def put_away(self, view: View, *, with_image: bool = True) -> None:
        """Take a document's layers out of the viewer. If it has work, it is kept, and can be chosen again."""
        view.describe()
        view.active = False
        own = [layer for layer in self.viewer.layers if view.owns(layer) or (with_image and layer is view.image)]
        self.remove(own if with_image else [layer for layer in own if layer not in view.made])
        self.leave(view)

    def forget(self, view: View) -> None:
        """Close a document whose work is in its file."""
        if not view.document.unsaved:
            self.put_away(view)
            self.views.remove(view)

    def leave(self, view: View, *, later: bool = False) -> None:
        """A document's image is no longer shown. No layer may be removed while napari announces another's removal."""
        view.active = False
        if view is self.current:
            self.current, self.lost, self.kind = None, None, Click.NEW
        if not later:
            view.extras.drop(*view.extras)
            for labels, layer in list(view.layers.items()):
                if not (view.owns(layer) and view.document.has_work):
                    view.release(labels)
            if not view.document.has_work:
                self.views.remove(view)
        self.changed()

    def tidy(self) -> None:
        """Finish leaving the documents whose image was deleted, and choose an image if none is chosen."""
        for view in [one for one in self.views if not one.active and (one.extras or not one.document.has_work)]:
            self.leave(view)
        if self.current:
            self.current.adopt()
        elif (
            images := [view.image for view in self.views if view.active and view.document.image_missing]
            or self.pictures
        ):
            self.select(images[0])

    def remove(self, layers: Iterable[Layer]) -> None:
        """Ours to remove, and so no action of the user's."""
        if layers := [layer for layer in layers if layer in self.viewer.layers]:
            before, self._removing = self._removing, True
            try:
                with unpromised.rearranging(self.viewer):
                    for layer in reversed(layers):
                        self.viewer.layers.remove(layer)
            finally:
                self._removing = before

    def _on_removed(self, event: Any) -> None:
        for view in () if self._removing else self.views[:]:
            view.on_removed(event.value)

    def _on_step(self) -> None:
        if self.current and self.ids_shown:
            self.current.extras.show_ids()

    def _on_3d(self) -> None:
        """napari shows the last three axes, of which one may be channels or time, and draws no contour in 3D."""
        dims = self.viewer.dims
        for layer in (layer for view in self.views for layer in view.made if isinstance(layer, Labels)):
            layer.contour = 0 if dims.ndisplay == 3 else CONTOUR
        if dims.ndisplay == 3 and self.current and "Z" in (axes := self.current.document.layout.picture.axes):
            volume = [axes.index(letter) + dims.ndim - self.current.image.ndim for letter in "ZYX"]
            dims.order = (*(axis for axis in dims.order if axis not in volume), *volume)

    def on_document(self, view: View, names: set[str]) -> None:
        if "model" in names and self.current in (view, None):
            self._share(view.document.model)
        self.changed()

    def _share(self, model: Model | None) -> None:
        """Documents that have no model of their own go along with the one in use."""
        for document in (view.document for view in self.views):
            if document.model is self.model and not (document.file or document.has_own_model):
                document.model = model
        self._earlier.setdefault(model, self.model)
        self.model = model

    def use_model(self, model: Model | None) -> None:
        if self.current:
            self.current.document.use_model(model)
        if model is not self.model:
            self._share(model)
        self.changed()

    def go_back(self) -> None:
        """To the model before the one in use."""
        self.use_model(self._earlier.get(self.model))
