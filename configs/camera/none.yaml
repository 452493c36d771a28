part: none
