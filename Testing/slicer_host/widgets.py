"""Stand-ins for the Slicer and CTK widgets in the panel. Each has only members that the real one has."""

import slicer
from PySide6 import QtCore, QtUiTools, QtWidgets


def stored(kind, name, default):
    """A Qt property that only holds its value."""
    return QtCore.Property(
        kind, lambda self: getattr(self, f"_{name}", default), lambda self, value: setattr(self, f"_{name}", value)
    )


def _row(parent, *widgets):
    layout = QtWidgets.QHBoxLayout(parent)
    layout.setContentsMargins(0, 0, 0, 0)
    for widget in widgets:
        layout.addWidget(widget)


class qMRMLNodeComboBox(QtWidgets.QWidget):
    """Like the real one, it jumps to a neighbour when its node is deleted, and loses its node when it rebuilds its rows
    after a scene is imported. It signals both as any other change."""

    SIGNATURES = ("currentNodeChanged(vtkMRMLNode*)",)
    currentNodeChanged = QtCore.Signal(object)
    nodeTypes = stored("QStringList", "nodeTypes", [])
    noneDisplay = stored(str, "noneDisplay", "None")
    noneEnabled = stored(bool, "noneEnabled", False)
    showChildNodeTypes = stored(bool, "showChildNodeTypes", True)
    addEnabled = stored(bool, "addEnabled", True)
    removeEnabled = stored(bool, "removeEnabled", True)
    renameEnabled = stored(bool, "renameEnabled", False)

    def __init__(self, parent):
        super().__init__(parent)
        self._nodes, self._tags = [], []
        self._box = QtWidgets.QComboBox()
        self._box.setSizeAdjustPolicy(QtWidgets.QComboBox.AdjustToMinimumContentsLengthWithIcon)
        self._box.currentIndexChanged.connect(lambda: self.currentNodeChanged.emit(self.currentNode()))
        _row(self, self._box)
        self.setEnabled(False)

    def setMRMLScene(self, scene):
        for tag in self._tags:
            slicer.mrmlScene.RemoveObserver(tag)
        self.setEnabled(bool(scene))
        if scene:
            events = (scene.NodeAddedEvent, scene.NodeRemovedEvent)
            self._tags = [scene.AddObserver(event, self._update, 10) for event in events]
            self._tags.append(scene.AddObserver(scene.EndImportEvent, self._rebuild, 10))
            self._rebuild()

    def currentNode(self):
        index = self._box.currentIndex()
        return self._nodes[index] if 0 <= index < len(self._nodes) else None

    def setCurrentNode(self, node):
        self._update()
        self._box.setCurrentIndex(self._nodes.index(node) if node in self._nodes else self.noneEnabled - 1)

    def _rebuild(self, *_event):
        self._nodes.clear()
        self._box.clear()
        if self.noneEnabled:
            self._nodes.append(None)
            self._box.addItem(self.noneDisplay)
        self._update()

    def _update(self, *_event):
        wanted = [
            node
            for className in self.nodeTypes
            for node in slicer.util.getNodesByClass(className)
            if not node.GetHideFromEditors() and (self.showChildNodeTypes or node.GetClassName() == className)
        ]
        for node in [node for node in self._nodes if node and node not in wanted]:
            index = self._nodes.index(node)
            del self._nodes[index]
            self._box.removeItem(index)
        for node in wanted:
            if node not in self._nodes:
                self._nodes.append(node)
                self._box.addItem("")
            self._box.setItemText(self._nodes.index(node), node.GetName())


class qMRMLCheckableNodeComboBox(qMRMLNodeComboBox):
    """Like the real one, it keeps the ticks itself, and loses them when it rebuilds its rows."""

    checkedNodesChanged = QtCore.Signal()
    _checked = frozenset()

    def checkedNodes(self):
        return [node for node in self._nodes if node in self._checked]

    def check(self, node):
        self._update()
        self._tick(self._checked | {node})

    def uncheck(self, node):
        self._tick(self._checked - {node})

    def _rebuild(self, *_event):
        super()._rebuild()
        self._tick(frozenset())

    def _tick(self, nodes):
        if (nodes := nodes.intersection(self._nodes)) != self._checked:
            self._checked = nodes
            self._box.setPlaceholderText(", ".join(node.GetName() for node in self.checkedNodes()))
            self._box.setCurrentIndex(-1)
            self.checkedNodesChanged.emit()


class ctkCollapsibleButton(QtWidgets.QWidget):
    """Like the real one, it remembers which children were hidden by their owner, also while it is collapsed."""

    text = stored(str, "text", "")
    _collapsed, _header = False, None

    def showEvent(self, _event):
        if not self._header:
            self._body = QtWidgets.QWidget()
            self._body.setLayout(self.layout())
            self._header = QtWidgets.QPushButton(objectName="_header", styleSheet="text-align: left; padding: 4px")
            self._header.clicked.connect(lambda: self.collapse(not self.collapsed))
            layout = QtWidgets.QVBoxLayout(self, spacing=0)
            layout.setContentsMargins(0, 0, 0, 0)
            layout.addWidget(self._header)
            layout.addWidget(self._body)
            self._header.show()
            self.collapse(self.collapsed)

    def collapse(self, collapsed):
        self._collapsed = collapsed
        if self._header:
            self._header.setText(("▸ " if collapsed else "▾ ") + self.text)
            self._body.setVisible(not collapsed)

    collapsed = QtCore.Property(bool, lambda self: self._collapsed, collapse)


class ctkPathLineEdit(QtWidgets.QWidget):
    currentPathChanged = QtCore.Signal(str)
    nameFilters = stored("QStringList", "nameFilters", [])
    showHistoryButton = stored(bool, "showHistoryButton", True)
    currentPath = QtCore.Property(str, lambda self: self._edit.text(), lambda self, path: self._edit.setText(path))

    def __init__(self, parent):
        super().__init__(parent)
        self._edit = QtWidgets.QLineEdit()
        self._edit.textChanged.connect(self.currentPathChanged)
        _row(self, self._edit, QtWidgets.QToolButton(text="..."))


class UiLoader(QtUiTools.QUiLoader):
    def __init__(self):
        super().__init__()
        for widget in (qMRMLNodeComboBox, qMRMLCheckableNodeComboBox, ctkCollapsibleButton, ctkPathLineEdit):
            self.registerCustomWidget(widget)
