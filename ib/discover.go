package ib

type found struct{}
