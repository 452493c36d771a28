# @package _global_
logger: none
