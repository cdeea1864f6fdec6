"""Several algorithms on several problems in several dimensions, as in a COCO experiment."""
