part: decord
