"""The web page on which people race the speed learner and record inventory demonstrations."""
