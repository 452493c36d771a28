part: pyav
