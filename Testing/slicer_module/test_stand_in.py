"""The stand-in for `qt` refuses what PythonQt refuses, so that the other tests would notice."""

import pytest
import qt


def test_a_property_is_an_attribute():
    button = qt.QPushButton("Register")
    button.enabled = False
    assert not button.native.isEnabled()


@pytest.mark.parametrize(
    ("misuse", "error"),
    [
        (lambda: qt.QComboBox().count(), TypeError),
        (lambda: qt.QPushButton(text="Register"), TypeError),
        (lambda: setattr(qt.QPushButton(), "enabeld", False), AttributeError),
        (lambda: qt.QPushButton().connect("clicked(int)", print), AttributeError),
        (lambda: qt.Signal, AttributeError),
    ],
)
def test_misuse_raises(misuse, error):
    with pytest.raises(error):
        misuse()
