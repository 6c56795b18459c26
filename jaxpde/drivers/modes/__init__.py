"""The modes of a problem whose one unknown is an eigenvalue. `jp.modes` is the door."""
